/* How one part of the proxy tells its owner to look again. */
#pragma once

struct waker {
    void (*wake)(void *context);
    void *context;
};

/* The owner may free the caller, so this is the last thing that the caller does. */
static inline void waker_call(struct waker waker)
{
    waker.wake(waker.context);
}
