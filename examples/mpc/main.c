/* Drives a simulated cart from 3 m to rest at 0. Prints its position, velocity and force. */
#include <stdio.h>

#include "mpc.h"

enum { PERIODS = 50, ITERATIONS = 20 };
static const float PERIOD = 0.2f;

static _Alignas(MPC_ITERATE_STATE_ALIGN) char state[MPC_ITERATE_STATE_BYTES];
static _Alignas(MPC_ITERATE_SCRATCH_ALIGN) char scratch[MPC_ITERATE_SCRATCH_BYTES];

int main(void) {
    float cart[MPC_ITERATE_CART_COUNT] = {3, 0}, plan[MPC_ITERATE_PLAN_COUNT], force;
    mpc_iterate_reset(state, scratch);
    for (int period = 0; period < PERIODS; period++) {
        for (int i = 0; i < ITERATIONS; i++) mpc_iterate(cart, &force, plan, state, scratch);
        printf("%9.5f %9.5f %9.5f\n", cart[0], cart[1], force);
        cart[0] += PERIOD * (cart[1] + PERIOD / 2 * force);
        cart[1] += PERIOD * force;
    }
    return 0;
}
