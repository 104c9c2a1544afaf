/* Reads ten smudged digits, and prints under each what the model takes it for, and how surely. */
#include <stdint.h>

#include "board.h"
#include "digits.h"

enum { HEIGHT = 9, WIDTH = 7, PITCH = WIDTH + 1, PICTURES = 10 };

static const char strip[HEIGHT][PICTURES * PITCH + 1] = {
    "####   |      .|     # |  .    |  #+###|       | ###  .|       |.      |  ###  |",
    "    #  |   #   |    ##.|       |  #    |  ###  |#   #  | .     | ##+## | #   # |",
    " .  +  |  +#   |.  # # |  ###  |  ####.| #   # |    #  |   ### |     # | #   + |",
    " ###   |   #   |  #  + | #   # |      #| +   # |   +   |  #    |    #  |  #+#  |",
    "    # .|   #  .|  #####| #   # | .    #| # . # |  #    |  #   .|   #   | #   # |",
    "    #  |   +   |     # |  ##+# |  #   +| #   # | #   . |  #+## |  +    | #   # |",
    "##+#   |.  #   |     # |     # |   ### | #   # |####+  |  #   #|  #  . |  ###  |",
    "       |  ###  | .     |.    # |       |  #+#  |       |  +   #|  #    |      .|",
    "   .   |       |       |  ###  |.      |      .|  .    |   ### |       | .     |",
};

static _Alignas(DIGITS_READ_SCRATCH_ALIGN) char scratch[DIGITS_READ_SCRATCH_BYTES];

static float brightness(char pixel) {
    return pixel == '#' ? 1.0f : pixel == '+' ? 0.6f : pixel == '.' ? 0.3f : 0.0f;
}

/* For a value from 0 to 1, which is the range that the model's input was given. */
static int8_t quantize(float value) {
    int steps = (int)(value / DIGITS_READ_PICTURE_SCALE + 0.5f);
    return (int8_t)(steps + DIGITS_READ_PICTURE_ZERO_POINT);
}

static float dequantize(int8_t q) {
    return (float)(q - DIGITS_READ_PROBABILITIES_ZERO_POINT) * DIGITS_READ_PROBABILITIES_SCALE;
}

static void read_picture(int number) {
    int8_t picture[HEIGHT * WIDTH], probabilities[10];
    for (int i = 0; i < HEIGHT * WIDTH; i++)
        picture[i] = quantize(brightness(strip[i / WIDTH][number * PITCH + i % WIDTH]));

    digits_read(picture, probabilities, scratch);

    int best = 0;
    for (int digit = 1; digit < 10; digit++)
        if (probabilities[digit] > probabilities[best]) best = digit;
    int percent = (int)(100 * dequantize(probabilities[best])); /* At most 255/256. */
    static char text[] = "d: pp% |";
    text[0] = (char)('0' + best);
    text[3] = (char)('0' + percent / 10);
    text[4] = (char)('0' + percent % 10);
    print(text);
}

int main(void) {
    for (int row = 0; row < HEIGHT; row++) {
        print(strip[row]);
        print("\n");
    }
    for (int number = 0; number < PICTURES; number++) read_picture(number);
    print("\n");
    return 0;
}
