/* lengths FUNCTION [BYTES]: prints the variant; changes the thread's SVE length, if BYTES is given,
 * and prints it again; then calls one function. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "demo.h"

static void print_variant(void) {
    puts(demo_variant() ? demo_variant() : "none");
    fflush(stdout);
}

int main(int count, char **arguments) {
    static _Alignas(64) float x[8][1024];
    const char *function = arguments[1];
    print_variant();
    if (count > 2) {
        if (prctl(PR_SVE_SET_VL, atoi(arguments[2])) != atoi(arguments[2])) return 2;
        print_variant();
    }
    if (!strcmp(function, "mm")) demo_mm(x[0], x[1], x[2]);
    if (!strcmp(function, "twin")) demo_twin(x[0], x[1], x[2]);
    if (!strcmp(function, "pack")) demo_block_pack_b(x[0], x[1]);
    if (!strcmp(function, "wide")) demo_wide(x[0], x[0], x[0], x[0], x[1], x[2], x[3], x[4], x[5]);
    return 0;
}
