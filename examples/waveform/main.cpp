// Reads windows of 32 samples from standard input, and prints the likeliest waveform of each.
#include <algorithm>
#include <cstdio>

#include "waveform.hpp"

static bool read_window(waveform::Classifier &classifier) {
    for (size_t i = 0; i < classifier.arg_samples_count(); ++i) {
        if (std::scanf("%f", &classifier.arg_samples(i)) != 1) return false;
    }
    return true;
}

int main() {
    const char *const names[] = {"sine", "square", "sawtooth", "noise"};
    waveform::Classifier classifier;
    while (read_window(classifier)) {
        if (!classifier.Run()) {
            std::fprintf(stderr, "%s\n", classifier.error_msg());
            return 1;
        }
        const float *first = classifier.result_probabilities_data();
        const float *best = std::max_element(first, first + classifier.result_probabilities_count());
        std::printf("%s %.4f\n", names[best - first], *best);
    }
}
