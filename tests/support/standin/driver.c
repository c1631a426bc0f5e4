// A stand-in for NVIDIA's libcuda.so.1. It keeps memory, enforces the rules that cuda.h documents, and logs
// each call as a line of JSON. A launch goes to `standin_run`, which executes the kernel's PTX. It is no card.
// Environment variables that start with STANDIN_ choose the card and inject errors.
#define _GNU_SOURCE
#include "cuda.h"  // NVIDIA's own, not the CPU back end's
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define EXPORT __attribute__((visibility("default")))
#define GRANULE (2ul << 20)
#define MOST 65536

typedef struct { char* bytes; size_t size; int references, released, cleared; } Memory;
typedef struct { CUdeviceptr start; size_t size; Memory* memory; int accessible; } Range;
typedef struct { int count, sizes[64], dynamic_limit; const void* cubin; } Function;
typedef struct { CUdeviceptr start; size_t size; char* bytes; } Mapping;  // as in machine.h

EXPORT int standin_log = -1;
EXPORT int (*standin_run)(const void* cubin, const unsigned* geometry, const unsigned long* args, Mapping*, long);
EXPORT long standin_bytes, standin_peak, standin_objects;  // objects: all that must be given back

static Range reservations[MOST], mappings[MOST];
static int reservation_count, mapping_count, initialised, has_context;
static int busy, launched;  // since the last wait: anything was queued; a kernel was
static CUdeviceptr next_address = 1ul << 40;
static CUresult fault, pending_fault;

static long setting(const char* name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

// STANDIN_FAIL names a function. After STANDIN_AFTER good calls, it fails once with STANDIN_STATUS.
static CUresult injected(const char* function) {
    if (!getenv("STANDIN_FAIL") || strcmp(getenv("STANDIN_FAIL"), function)) return 0;
    long left = setting("STANDIN_AFTER", 0);
    char text[24];
    snprintf(text, sizeof text, "%ld", left - 1);
    setenv("STANDIN_AFTER", text, 1);
    return left == 0 ? setting("STANDIN_STATUS", CUDA_ERROR_UNKNOWN) : 0;
}

#define LOG(format, ...) dprintf(standin_log, "{\"call\": \"%s\"" format "}\n", __func__, ##__VA_ARGS__)
#define RULE(holds) if (!(holds)) return LOG(", \"broken\": \"%s\"", #holds), CUDA_ERROR_INVALID_VALUE
#define INJECT() for (CUresult status = fault ? fault : injected(__func__); status;) return status
#define ENTER() INJECT(); RULE(has_context)

// Without cuda.h's renaming, so that __func__ and the bindings agree on the names.
#undef cuMemAlloc
#undef cuMemFree
#undef cuMemsetD8
#undef cuMemcpyHtoD
#undef cuMemcpyDtoH
#undef cuMemcpyDtoD
#undef cuEventDestroy
#undef cuEventElapsedTime

// ---- The card

EXPORT CUresult cuDriverGetVersion(int* version) { return *version = setting("STANDIN_VERSION", 13000), 0; }
CUresult cuGetErrorName(CUresult status, const char** name) {
    return *name = status == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_OF_THE_STAND_IN", 0;
}
CUresult cuGetErrorString(CUresult status, const char** text) { return *text = "injected", 0; }
CUresult cuInit(unsigned flags) { INJECT(); RULE(flags == 0); return initialised = 1, 0; }
CUresult cuDeviceGet(CUdevice* device, int number) { RULE(initialised && number == 0); return *device = 0, 0; }
CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
    memset(name, '?', size);  // what follows the terminator is not defined
    return snprintf(name, size, "stand-in for a card"), 0;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
    switch (which) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = setting("STANDIN_CAPABILITY", 75) / 10, 0;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = setting("STANDIN_CAPABILITY", 75) % 10, 0;
        case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: return *value = setting("STANDIN_VMM", 1), 0;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *value = 64 << 10, 0;
        default: return CUDA_ERROR_NOT_SUPPORTED;
    }
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    INJECT(); RULE(initialised);
    return *context = (CUcontext)&has_context, 0;
}
CUresult cuCtxSetCurrent(CUcontext context) { return has_context = context == (CUcontext)&has_context, 0; }
CUresult cuCtxSynchronize(void) {
    ENTER(); LOG("");
    if (launched && getenv("STANDIN_PRINT")) printf("%s", getenv("STANDIN_PRINT"));
    fault = pending_fault;
    busy = launched = 0;
    return fault;
}

// ---- Memory

static Range* holding(Range* ranges, int count, CUdeviceptr address) {
    for (int i = count - 1; i >= 0; --i)
        if (address - ranges[i].start < ranges[i].size) return &ranges[i];
    return NULL;
}

static int is_unmapped(CUdeviceptr start, size_t size) {
    for (int i = 0; i < mapping_count; ++i)
        if (mappings[i].start < start + size && start < mappings[i].start + mappings[i].size) return 0;
    return 1;
}

static Memory* create(size_t size) {
    if (standin_bytes + size > setting("STANDIN_MEMORY", 16l << 30)) return NULL;
    char* bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) return NULL;
    madvise(bytes, size, MADV_NOHUGEPAGE);
    Memory* memory = malloc(sizeof *memory);  // never freed, so that a stale handle is noticed
    *memory = (Memory){bytes, size, 1};
    ++standin_objects;
    if ((standin_bytes += size) > standin_peak) standin_peak = standin_bytes;
    return memory;
}

static void drop(Memory* memory) {
    if (--memory->references) return;
    munmap(memory->bytes, memory->size);
    standin_bytes -= memory->size;
    --standin_objects;
}

static CUdeviceptr take_addresses(size_t size) {
    CUdeviceptr start = next_address;
    return next_address += (size + GRANULE - 1) / GRANULE * GRANULE, start;
}

static int is_on_the_card(const CUmemAllocationProp* p) {
    return p->type == CU_MEM_ALLOCATION_TYPE_PINNED && p->location.type == CU_MEM_LOCATION_TYPE_DEVICE && !p->location.id;
}

// The host's copy of these device bytes, if all of them lie in one accessible mapping.
static char* bytes_at(CUdeviceptr address, size_t size) {
    Range* in = holding(mappings, mapping_count, address);
    return in && in->accessible && address + size <= in->start + in->size ? in->memory->bytes + (address - in->start) : NULL;
}

CUresult cuMemGetAllocationGranularity(size_t* granule, const CUmemAllocationProp* p, CUmemAllocationGranularity_flags f) {
    ENTER(); RULE(is_on_the_card(p));
    return *granule = GRANULE, 0;
}
CUresult cuMemAddressReserve(CUdeviceptr* start, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
    ENTER(); RULE(size && size % GRANULE == 0); RULE((alignment & (alignment - 1)) == 0); RULE(flags == 0);
    if (size > setting("STANDIN_ADDRESSES", 1l << 47)) return CUDA_ERROR_OUT_OF_MEMORY;
    reservations[reservation_count++] = (Range){*start = take_addresses(size), size};
    return ++standin_objects, LOG(", \"start\": %llu, \"size\": %zu", *start, size), 0;
}
CUresult cuMemAddressFree(CUdeviceptr start, size_t size) {
    ENTER();
    Range* range = holding(reservations, reservation_count, start);
    RULE(range && range->start == start && range->size == size); RULE(is_unmapped(start, size));
    *range = reservations[--reservation_count];
    return --standin_objects, 0;
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* p, unsigned long long flags) {
    ENTER(); RULE(size && size % GRANULE == 0); RULE(is_on_the_card(p)); RULE(flags == 0);
    return (*handle = (size_t)create(size)) ? 0 : CUDA_ERROR_OUT_OF_MEMORY;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    Memory* memory = (Memory*)handle;
    ENTER(); RULE(!memory->released);
    return memory->released = 1, drop(memory), 0;
}
CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
    Memory* memory = (Memory*)handle;
    Range* reserved = holding(reservations, reservation_count, start);
    ENTER(); RULE(offset == 0 && flags == 0); RULE(!memory->released); RULE(size == memory->size);
    RULE(start % GRANULE == 0); RULE(reserved && start + size <= reserved->start + reserved->size);
    RULE(is_unmapped(start, size)); RULE(mapping_count < MOST);
    mappings[mapping_count++] = (Range){start, size, memory};
    ++memory->references;
    return LOG(", \"start\": %llu, \"size\": %zu, \"handle\": %llu", start, size, handle), 0;
}
CUresult cuMemUnmap(CUdeviceptr start, size_t size) {
    Range* range = holding(mappings, mapping_count, start);
    ENTER(); RULE(range && range->start == start && range->size == size); RULE(!busy);
    drop(range->memory);
    *range = mappings[--mapping_count];
    return 0;
}
CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc* access, size_t count) {
    ENTER(); RULE(count == 1 && access->location.type == CU_MEM_LOCATION_TYPE_DEVICE && !access->location.id);
    size_t covered = 0;
    for (Range* range = mappings; range < mappings + mapping_count; ++range)
        if (range->start >= start && range->start + range->size <= start + size)
            covered += range->size, range->accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    RULE(size && covered == size);
    return 0;
}
CUresult cuMemAlloc(CUdeviceptr* start, size_t size) {
    ENTER(); RULE(size);
    Memory* memory = create(size);
    if (!memory) return CUDA_ERROR_OUT_OF_MEMORY;
    mappings[mapping_count++] = (Range){*start = take_addresses(size), size, memory, 1};
    return LOG(", \"start\": %llu, \"size\": %zu", *start, size), 0;
}
CUresult cuMemFree(CUdeviceptr start) {
    Range* range = holding(mappings, mapping_count, start);
    ENTER(); RULE(range && !holding(reservations, reservation_count, start));
    return cuMemUnmap(start, range->size);
}
CUresult cuMemsetD8(CUdeviceptr start, unsigned char value, size_t size) {
    ENTER(); RULE(bytes_at(start, size));
    Memory* memory = holding(mappings, mapping_count, start)->memory;
    busy = 1;  // a memset returns before it is done
    if (value == 0 && size == memory->size) {  // fresh pages, so that even 40 GB of zeros cost nothing
        mmap(memory->bytes, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE | MAP_FIXED, -1, 0);
        return memory->cleared = 1, 0;
    }
    return memset(bytes_at(start, size), value, size), 0;
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
    ENTER(); RULE(bytes_at(to, size));
    return memcpy(bytes_at(to, size), from, size), LOG(", \"start\": %llu, \"size\": %zu", to, size), 0;
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
    ENTER(); RULE(bytes_at(from, size));
    return memcpy(to, bytes_at(from, size), size), LOG(", \"start\": %llu, \"size\": %zu", from, size), 0;
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
    ENTER(); RULE(bytes_at(to, size) && bytes_at(from, size)); RULE(from + size <= to || to + size <= from);
    return memcpy(bytes_at(to, size), bytes_at(from, size), size), busy = 1, 0;
}

// ---- Kernels

CUresult cuLibraryLoadData(CUlibrary* library, const void* cubin, CUjit_option* a, void** b, unsigned c,
                           CUlibraryOption* d, void** e, unsigned f) {
    INJECT(); RULE(memcmp(cubin, ELFMAG, SELFMAG) == 0);
    const Elf64_Ehdr* elf = cubin;
    int arch = (elf->e_ident[EI_ABIVERSION] < 8 ? elf->e_flags : elf->e_flags >> 8) & 255;
    RULE(arch / 10 == setting("STANDIN_CAPABILITY", 75) / 10); RULE(arch <= setting("STANDIN_CAPABILITY", 75));
    size_t size = elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr);
    return *library = memcpy(malloc(size), cubin, size), 0;
}
CUresult cuLibraryUnload(CUlibrary library) { return free(library), 0; }

// Reads the widths of the kernel's parameters from the cubin, where the real driver finds them too.
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
    INJECT();
    const unsigned char* cubin = (void*)library;
    const Elf64_Ehdr* elf = (void*)cubin;
    const Elf64_Shdr* sections = (void*)(cubin + elf->e_shoff);
    for (const Elf64_Shdr* section = sections; section < sections + elf->e_shnum; ++section) {
        const char* title = (char*)cubin + sections[elf->e_shstrndx].sh_offset + section->sh_name;
        if (strncmp(title, ".nv.info.", 9) || strcmp(title + 9, name)) continue;
        Function* function = calloc(1, sizeof *function);
        function->cubin = cubin;
        function->dynamic_limit = (48 << 10) - setting("STANDIN_STATIC_SHARED", 0);
        const unsigned char *at = cubin + section->sh_offset, *end = at + section->sh_size;
        for (; at < end; at += 4 + (at[0] == 4 ? *(uint16_t*)(at + 2) : 0))
            if (at[0] == 4 && at[1] == 0x17)  // a parameter: its number, and its size in the top 14 bits
                function->sizes[*(uint16_t*)(at + 8)] = *(uint32_t*)(at + 12) >> 18, ++function->count;
        return *kernel = (CUkernel)function, 0;
    }
    return CUDA_ERROR_NOT_FOUND;
}
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* size) {
    Function* function = (Function*)kernel;
    if (index >= function->count) return CUDA_ERROR_INVALID_VALUE;
    return *offset = 0, *size = setting("STANDIN_WIDTH", function->sizes[index]), 0;
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) { ENTER(); return *function = (CUfunction)kernel, 0; }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
    ENTER();
    if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return *value = setting("STANDIN_THREADS", 1024), 0;
    RULE(which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    return *value = setting("STANDIN_STATIC_SHARED", 0), 0;
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
    ENTER(); RULE(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    RULE(value + setting("STANDIN_STATIC_SHARED", 0) <= 64 << 10);
    return ((Function*)function)->dynamic_limit = value, 0;
}
static int by_start(const void* a, const void* b) { return ((Mapping*)a)->start < ((Mapping*)b)->start ? -1 : 1; }
CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void** args, void** extra) {
    Function* function = (Function*)f;
    ENTER(); RULE(!stream && !extra); RULE(args || !function->count); RULE(shared <= function->dynamic_limit);
    if (!(gx && gx < 1u << 31 && gy && gy < 65536 && gz && gz < 65536) || bx * by * bz - 1 >= 1024 || bz > 64)
        return LOG(", \"refused\": true"), CUDA_ERROR_INVALID_VALUE;
    // New memory holds anything until it is cleared.
    for (int i = 0; i < mapping_count; ++i) RULE(mappings[i].accessible && mappings[i].memory->cleared);
    char listed[64 * 24] = "", *end = listed;
    unsigned long bits[64] = {0};
    for (int i = 0; i < function->count; ++i) {
        memcpy(&bits[i], args[i], function->sizes[i]);
        end += sprintf(end, "%s%lu", i ? ", " : "", bits[i]);
    }
    LOG(", \"grid\": [%u, %u, %u], \"block\": [%u, %u, %u], \"shared\": %u, \"args\": [%s]", gx, gy, gz, bx, by, bz, shared, listed);
    static Mapping sorted[MOST];
    for (int i = 0; i < mapping_count; ++i)
        sorted[i] = (Mapping){mappings[i].start, mappings[i].size, mappings[i].memory->bytes};
    qsort(sorted, mapping_count, sizeof *sorted, by_start);
    const unsigned geometry[] = {gx, gy, gz, bx, by, bz, shared};
    if (!pending_fault) pending_fault = standin_run(function->cubin, geometry, bits, sorted, mapping_count);
    return busy = launched = 1, 0;
}

// ---- Events. The launches between two of them take STANDIN_MILLISECONDS.

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    ENTER(); RULE(!(flags & CU_EVENT_DISABLE_TIMING));
    return *event = calloc(1, sizeof(long)), ++standin_objects, 0;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(); RULE(!stream);
    return *(long*)event = 1 + launched * setting("STANDIN_MILLISECONDS", 1), LOG(""), 0;
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    ENTER(); RULE(*(long*)start && *(long*)end); RULE(!busy);
    return *milliseconds = *(long*)end - *(long*)start, 0;
}
CUresult cuEventDestroy(CUevent event) { ENTER(); return free(event), --standin_objects, 0; }

// ---- The bindings ask for every function by name, even those that they will not call.

static CUresult any_other_function(void) { return LOG(", \"broken\": \"not in the stand-in\""), CUDA_ERROR_NOT_SUPPORTED; }

EXPORT CUresult cuGetProcAddress_v2(const char* name, void** found, int version, cuuint64_t flags,
                                    CUdriverProcAddressQueryResult* result) {
    *found = any_other_function;
#define F(function) if (!strcmp(name, #function)) *found = function;
    F(cuDriverGetVersion) F(cuGetErrorName) F(cuGetErrorString) F(cuInit) F(cuDeviceGet) F(cuDeviceGetName)
    F(cuDeviceGetAttribute) F(cuDevicePrimaryCtxRetain) F(cuCtxSetCurrent) F(cuCtxSynchronize)
    F(cuMemGetAllocationGranularity) F(cuMemAddressReserve) F(cuMemAddressFree) F(cuMemCreate) F(cuMemRelease)
    F(cuMemMap) F(cuMemUnmap) F(cuMemSetAccess) F(cuMemAlloc) F(cuMemFree) F(cuMemsetD8) F(cuMemcpyHtoD)
    F(cuMemcpyDtoH) F(cuMemcpyDtoD) F(cuLibraryLoadData) F(cuLibraryUnload) F(cuLibraryGetKernel) F(cuKernelGetParamInfo)
    F(cuKernelGetFunction) F(cuFuncGetAttribute) F(cuFuncSetAttribute) F(cuLaunchKernel)
    F(cuEventCreate) F(cuEventRecord) F(cuEventElapsedTime) F(cuEventDestroy)
    if (result) *result = CU_GET_PROC_ADDRESS_SUCCESS;
    return 0;
}
