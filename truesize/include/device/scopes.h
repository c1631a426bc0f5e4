// The scopes of libcu++. Each is taken as the widest.
#pragma once

#include <wb/device.h>

namespace cuda {
namespace std = ::std;
enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread };
}  // namespace cuda
