// Under nvcc, host code has min and max too. They are templates, so that the user's own win a tie.
#pragma once

template <class WbLeft, class WbRight>
using WbBothNumbers = typename std::enable_if<std::is_arithmetic<WbLeft>::value && std::is_arithmetic<WbRight>::value>::type;

template <class WbLeft, class WbRight, class = WbBothNumbers<WbLeft, WbRight>> __host__ auto min(WbLeft a, WbRight b) -> decltype(a + b) { return b < a ? b : a; }
template <class WbLeft, class WbRight, class = WbBothNumbers<WbLeft, WbRight>> __host__ auto max(WbLeft a, WbRight b) -> decltype(a + b) { return a < b ? b : a; }
