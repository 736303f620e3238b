#include "../workloads/burn.h"

#include <vector>

namespace shop
{
namespace
{
template <typename Item> struct Basket {
    __attribute__((always_inline)) void weigh(const Item &) const
    {
        burn_ms(300);
    }
    FRAME void add(const Item &item) const
    {
        weigh(item);
    }
};
} // namespace
} // namespace shop

int main()
{
    shop::Basket<std::vector<int>>().add({});
}
