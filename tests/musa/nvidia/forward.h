// Finds a function of the NVIDIA library LIBRARY, which is opened on first use.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *find(const char *name) {
    static void *library;
    if (!library) library = dlopen(LIBRARY, RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        fprintf(stderr, "the MUSA stand-in cannot forward %s: %s\n", name, dlerror());
        abort();
    }
    return function;
}
