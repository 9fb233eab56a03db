#include <assert.h>
#include <twill/fabric/reduce.h>

int main(void)
{
    double values[2] = {1.5, -2}, factors[2] = {4, 0.25};
    assert(!twill_reduce_combine(values, values, factors, 2, TWILL_REDUCE_F64, TWILL_REDUCE_PRODUCT));
    assert(values[0] == 6 && values[1] == -0.5);
}
