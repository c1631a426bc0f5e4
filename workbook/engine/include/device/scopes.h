// The scopes of libcu++. With threads taking turns, they make no difference to memory.
#pragma once

#include <wb/device.h>

namespace cuda {
namespace std = ::std;
enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread };
}  // namespace cuda
