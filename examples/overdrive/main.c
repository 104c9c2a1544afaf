/* Streams a WAV file of 16-bit mono through the model, block by block, as a plug-in would.
 *
 *     overdrive IN.wav OUT.wav
 *
 * Like every target of orch, it is little-endian, as WAV files are.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "overdrive.h"

enum { BLOCK = 128 };

static _Alignas(OVERDRIVE_AMP_STATE_ALIGN) char state[OVERDRIVE_AMP_STATE_BYTES];
static _Alignas(OVERDRIVE_AMP_SCRATCH_ALIGN) char scratch[OVERDRIVE_AMP_SCRATCH_BYTES];

typedef struct { char id[4]; uint32_t size; } Chunk;
typedef struct { uint16_t encoding, channels; uint32_t rate, byte_rate; uint16_t align, bits; } Format;
typedef struct { Chunk riff; char wave[4]; Chunk fmt; Format format; Chunk data; } Header;

static void require(int condition, const char *name, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "%s: %s\n", name, complaint);
    exit(1);
}

/* Leaves the file at its first sample. Returns a header without any other chunks. */
static Header read_header(FILE *file, const char *name) {
    Header header = {.fmt = {{'f', 'm', 't', ' '}, sizeof(Format)}};
    int is_wav = fread(&header, sizeof header.riff + sizeof header.wave, 1, file) &&
                 !memcmp(header.riff.id, "RIFF", 4) && !memcmp(header.wave, "WAVE", 4);
    require(is_wav, name, "is no WAV file");
    for (;;) {
        require(fread(&header.data, sizeof(Chunk), 1, file) == 1, name, "has no samples");
        if (!memcmp(header.data.id, "data", 4)) break;
        long next = ftell(file) + header.data.size + header.data.size % 2;
        if (!memcmp(header.data.id, "fmt ", 4))
            require(fread(&header.format, sizeof(Format), 1, file) == 1, name, "is cut short");
        fseek(file, next, SEEK_SET);
    }
    Format format = header.format;
    require(format.encoding == 1 && format.channels == 1 && format.bits == 16, name,
            "is not 16-bit mono");
    header.riff.size = sizeof header - sizeof header.riff + header.data.size;
    return header;
}

static int16_t to_sample(float x) {
    x = x > 1 ? 1 : x < -1 ? -1 : x;
    return (int16_t)(32767 * x + (x < 0 ? -0.5f : 0.5f));
}

int main(int count, char **arguments) {
    require(count == 3, "usage", "overdrive IN.wav OUT.wav");
    FILE *in = fopen(arguments[1], "rb");
    require(in != NULL, arguments[1], "cannot be read");
    Header header = read_header(in, arguments[1]);
    /* With "x", no file is overwritten, least of all the input. */
    FILE *out = fopen(arguments[2], "wbx");
    require(out != NULL, arguments[2], "exists already, or cannot be written");
    fwrite(&header, sizeof header, 1, out);

    overdrive_amp_reset(state, scratch);
    for (size_t left = header.data.size / sizeof(int16_t), frames; left; left -= frames) {
        int16_t samples[BLOCK];
        float dry[BLOCK], wet[BLOCK];
        frames = fread(samples, sizeof *samples, left < BLOCK ? left : BLOCK, in);
        require(frames > 0, arguments[1], "is cut short");
        for (size_t i = 0; i < frames; i++) dry[i] = samples[i] / 32767.0f;
        overdrive_amp(dry, wet, frames, state, scratch);
        for (size_t i = 0; i < frames; i++) samples[i] = to_sample(wet[i]);
        fwrite(samples, sizeof *samples, frames, out);
    }
    require(!ferror(out) && fclose(out) == 0, arguments[2], "cannot be written");
    return 0;
}
