// Keeps a GPU busy for a while, in proportion to `steps`.
__kernel void delay(__global uint *result, uint steps) {
    uint chain = steps;
    for (uint step = 0; step < steps; step++) chain = chain * chain + step;
    *result = chain;
}
