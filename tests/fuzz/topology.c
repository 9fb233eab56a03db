/* Only reads a topology, for mutate.c: a large one may be good, and take fabriccheck long to route. */
#include "common/topology.h"

int main(int argc, char **argv)
{
    struct topology topology;
    topology_load(&topology, argv[argc - 1]);
    topology_free(&topology);
    return 0;
}
