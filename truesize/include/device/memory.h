// Loads and stores with cache hints, fences, the clock and traps.
#pragma once

#include <device/qualifiers.h>

#define WB_LOAD(name) template <class T> T name(const T* address) { return *address; }
#define WB_STORE(name) template <class T> void name(T* address, wb::Undeduced<T> value) { *address = value; }
WB_LOAD(__ldg) WB_LOAD(__ldca) WB_LOAD(__ldcg) WB_LOAD(__ldcs) WB_LOAD(__ldlu) WB_LOAD(__ldcv)
WB_STORE(__stwb) WB_STORE(__stcg) WB_STORE(__stcs) WB_STORE(__stwt)
#undef WB_STORE
#undef WB_LOAD

// The threads of a block take turns on one core, so each sees every earlier store. wb/grid.h fences between cores.
#ifndef WB_FENCE
#define WB_FENCE() void()
#endif
inline void __threadfence() { WB_FENCE(); }
inline void __threadfence_block() {}
inline void __threadfence_system() { WB_FENCE(); }

// Time passes when a kernel looks at it or sleeps, so that a wait ends and a run can be repeated.
namespace wb { inline long long ticks; }
inline long long clock64() { return wb::ticks += 1000; }
WB_OVERRIDE clock_t clock() { return clock64(); }
inline void __nanosleep(unsigned nanoseconds) { wb::ticks += nanoseconds; }

#define __trap() __builtin_trap()
#define __brkpt() __builtin_trap()
inline void __prof_trigger(int) {}
