// Uses every member of the classes of test_class.py, and prints each check that fails.
#include <complex.h>
#include <errno.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>
#include <string>
#include <type_traits>

#include "one.hpp"
#include "one.hpp"
#include "two.hpp"

#define CHECK(condition) ((condition) ? 0 : std::printf("line %d: %s\n", __LINE__, #condition))

using Full = robot::arm::Full;

static_assert(!std::is_copy_constructible<Full>::value && !std::is_copy_assignable<Full>::value, "");
static_assert(__is_final(Full), "");
static_assert(Full::kNumArgs == 2 && Full::kNumResults == 2, "");
static_assert(Full::ArgSize(0) == 24 && Full::ArgSize(1) == 8 && Full::ArgSize(2) == 0, "");
static_assert(std::is_same<decltype(std::declval<const Full>().arg0(0, 0)), const float &>::value, "");
static_assert(std::is_same<decltype(std::declval<OnePlain>().result0_data()), double *>::value, "");

static bool equal(const char *a, const char *b) { return std::strcmp(a, b) == 0; }

// With w = {{1, 2}, {3, 4}, {5, 6}}: y = x w w' w + shift, and z = -x.
static void computes(Full &full) {
    for (size_t i = 0; i < 6; ++i) full.arg0(i / 3, i % 3) = float(i);
    full.arg_shift(0) = 10;
    full.arg1(1) = 20;
    CHECK(full.Run() && equal(full.error_msg(), ""));
    const Full &seen = full;
    CHECK(seen.result0(0, 0) == 1169 && seen.result_y(0, 1) == 1488 && full.result0(1, 0) == 3698);
    CHECK(seen.result1(1, 2) == -5 && full.result_z_data()[4] == -4 && seen.arg_x(1, 0) == 3);
    CHECK(reinterpret_cast<uintptr_t>(full.arg0_data()) % 32 == 0);
}

static void lives_anywhere() {
    Full local;
    CHECK(local.arg0(1, 2) == 0);
    computes(local);
    static Full lasting(Full::AllocMode::ARGS_VARIABLES_RESULTS_PROFILES_AND_TEMPS);
    computes(lasting);
    Full *made = new Full;
    computes(*made);
    delete made;
    for (size_t shift = 0; shift < 64; shift += alignof(Full)) {
        char *memory = new char[shift + sizeof(Full)];
        computes(*new (memory + shift) Full);
        delete[] memory;
    }
}

static void takes_the_callers_arguments() {
    Full full(Full::AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY);
    const float x[6] = {1, 0, 0, 0, 0, 0}, shift[2] = {1, 2}, other[2] = {3, 4};
    CHECK(!full.arg_data(0) && !full.Run());
    CHECK(equal(full.error_msg(), "argument 0 (x) was never set"));
    full.set_arg0_data(x);
    CHECK(!full.Run() && equal(full.error_msg(), "argument 1 (shift) was never set"));
    full.set_arg_shift_data(shift);
    CHECK(full.Run() && equal(full.error_msg(), "") && full.result0(1, 1) == 2);
    full.set_arg_data(1, other);
    CHECK(full.Run() && full.result0(1, 1) == 4 && full.arg_x_data() == x);
}

static void never_runs_without_data_that_it_was_given() {
    const float x[6] = {}, shift[2] = {1, 2};
    for (int index : {Full::LookupArgIndex("shfit"), 2}) {
        Full full;
        full.set_arg_data(index, shift);
        CHECK(!full.Run() && !full.Run() && std::strstr(full.error_msg(), "unknown name"));
        full.set_arg_x_data(x);
        CHECK(!full.Run());
        full.set_arg_shift_data(shift);
        CHECK(full.Run() && full.result0(1, 1) == 2);
    }
    TwoConstant constant;
    constant.set_arg_data(constant.LookupArgIndex("x"), x);
    CHECK(!constant.Run() && std::strstr(constant.error_msg(), "without gen_name_to_index"));
}

static void describes_itself() {
    Full full;
    const Full &seen = full;
    CHECK(full.num_args() == 2 && full.num_results() == 2);
    CHECK(std::max(Full::kNumArgs, TwoConstant::kNumResults) == 2);
    CHECK(full.arg_size(0) == 24 && full.result_size(0) == 16 && full.arg_size(-1) == 0);
    CHECK(full.arg0_size() == 24 && full.arg_x_size() == 24 && full.arg_shift_count() == 2);
    CHECK(full.result0_size() == 16 && full.result1_count() == 6 && full.result_y_count() == 4);
    CHECK(seen.arg_data(1) == full.arg1_data() && seen.result_data(1) == full.result1_data());
    CHECK(!full.arg_data(2) && !full.result_data(2) && !seen.result_data(-1));

    CHECK(full.HasNameIndices() && full.LookupArgIndex("shift") == 1);
    CHECK(full.LookupArgIndex(std::string("x")) == 0 && full.LookupResultIndex("z") == 1);
    for (const char *unknown : {"shif", "shifts", "", "z"}) CHECK(full.LookupArgIndex(unknown) == -1);
    CHECK(full.LookupResultIndex(nullptr) == -1);

    const auto &shape = *full.ProgramShape();
    CHECK(shape.num_args == 2 && shape.num_results == 2 && equal(shape.args[1].name, "shift"));
    CHECK(shape.args[1].rank == 1 && equal(shape.args[1].dtype, "f32"));
    CHECK(shape.results[1].rank == 2 && shape.results[1].dims[0] == 2 && shape.results[1].dims[1] == 3);
}

static void leaves_out_what_was_not_asked_for() {
    OnePlain plain;
    plain.arg_data_data()[1] = 2;
    plain.arg_size_data()[1] = 3;
    plain.arg_I(1) = 4;
    plain.arg_errno(1) = 5;
    CHECK(plain.Run() && plain.result0(1) == 120 && plain.arg_data(0) == &plain.arg0(0));
    CHECK(!plain.HasNameIndices() && plain.LookupArgIndex("data") == -1);
    CHECK(plain.LookupResultIndex("y") == -1 && !plain.ProgramShape());
    CHECK(!plain.hlo_profiling_enabled() && !plain.profile_counters());
    CHECK(!plain.hlo_profile_printer_data());
}

static void takes_any_rank() {
    TwoConstant constant;
    CHECK(constant.Run() && constant.result0() == 6 && constant.num_args() == 1);
    CHECK(constant.ProgramShape()->results[0].rank == 0);
}

int main() {
    lives_anywhere();
    takes_the_callers_arguments();
    never_runs_without_data_that_it_was_given();
    describes_itself();
    leaves_out_what_was_not_asked_for();
    takes_any_rank();
    std::puts("done");
}
