#include "runtime/metal_framework.h"

#include <dlfcn.h>

MetalFramework kiln_metal;

static void load(void) {
#ifdef __APPLE__
    // Without CoreGraphics, a program that has no window gets no default device.
    dlopen("/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics", RTLD_LAZY | RTLD_GLOBAL);
    dlopen("/System/Library/Frameworks/Foundation.framework/Foundation", RTLD_LAZY | RTLD_GLOBAL);
    dlopen("/System/Library/Frameworks/Metal.framework/Metal", RTLD_LAZY | RTLD_GLOBAL);
#endif
    kiln_metal =
        (MetalFramework){.find_class = (Object (*)(const char *))dlsym(RTLD_DEFAULT, "objc_getClass"),
                         .selector = (void *(*)(const char *))dlsym(RTLD_DEFAULT, "sel_registerName"),
                         .send = (void (*)(void))dlsym(RTLD_DEFAULT, "objc_msgSend"),
                         .default_device = (Object (*)(void))dlsym(RTLD_DEFAULT, "MTLCreateSystemDefaultDevice"),
                         .all_devices = (Object (*)(void))dlsym(RTLD_DEFAULT, "MTLCopyAllDevices")};
}

kiln_status kiln_metal_load_framework(kiln_stream *stream) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (kiln_metal.find_class && kiln_metal.selector && kiln_metal.send && kiln_metal.default_device &&
        kiln_metal.all_devices)
        return KILN_OK;
    return kiln_fail(stream, KILN_UNAVAILABLE, "Metal was not found: it needs macOS, or Kiln's stand-in library");
}
