/* Opens libibverbs at run time, as TensorPipe and NCCL do. Every way to look a call up must lead to one device. */
#include <dlfcn.h>

#include "rig.h"

static struct ibv_device *first_device(void *symbol)
{
    struct ibv_device **(*list)(int *);
    CHECK(symbol);
    memcpy(&list, &symbol, sizeof symbol);
    struct ibv_device **devices = list(NULL);
    CHECK(devices && devices[0] && strcmp(devices[0]->name, "twill0") == 0);
    return devices[0];
}

int main(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW), *preloaded = dlsym(RTLD_DEFAULT, "ibv_get_device_list");
    CHECK(library);
    struct ibv_device *device = first_device(dlvsym(library, "ibv_get_device_list", "IBVERBS_1.1"));
    CHECK(first_device(dlsym(library, "ibv_get_device_list")) == device);
    CHECK(!preloaded || first_device(preloaded) == device);
    return 0;
}
