// The stand-in's one stream: a thread that does what was queued, in order.
#pragma once

#include <functional>

void enqueue(std::function<void()> work);
void drain();
long long nanoseconds();
