/* It prints the bytes of state and of stack, and the mean and most instructions in a step.
 * In QEMU an instruction takes 64 ns, and the timer SysTick counts down once in 40 ns. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "it.h"
#include "it_vectors.h"

enum { CONTROL, RELOAD, COUNT, MASK = 0xFFFFFF, STACK_WORDS = 2048, UNTOUCHED = 0x5A5A5A5A };

int main(void)
{
    static it_state state;
    static it_inputs in;
    static it_outputs out;
    volatile uint32_t *timer = (volatile uint32_t *)0xE000E010, *stack;
    uint32_t total = 0, longest = 0, spare = 0;

    (void)expected;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    stack -= STACK_WORDS;
    for (int i = 0; i < STACK_WORDS; i++) stack[i] = UNTOUCHED;
    timer[RELOAD] = MASK, timer[COUNT] = 0, timer[CONTROL] = 5;
    it_init(&state);
    for (int k = 0; k < SAMPLES; k++) {
        memcpy(&in, given[k], sizeof in);
        uint32_t before = timer[COUNT];
        if (it_step(&state, &in, &out)) return 1;
        uint32_t instructions = ((before - timer[COUNT]) & MASK) * 40 / 64;
        total += instructions;
        if (instructions > longest) longest = instructions;
    }
    while (stack[spare] == UNTOUCHED) spare++;
    printf("%u %lu %lu %lu\n", sizeof state, 4 * (STACK_WORDS - spare), total / SAMPLES, longest);
    return 0;
}
