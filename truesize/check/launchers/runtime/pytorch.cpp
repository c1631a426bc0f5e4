// A CUDA device for PyTorch's CPU library. Its tensors have true shapes, over the checker's buffers.
// Views, fills and simple arithmetic work. Other operations run on the CPU if their tensors are small,
// and otherwise give results of the right shape, which are unknown.
#define TORCH_ASSERT_ONLY_METHOD_OPERATORS
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/impl/FakeGuardImpl.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/Logging.h>
#include <torch/library.h>
#include <wb/tensors.h>

#include <cmath>
#include <numeric>
#include <set>

namespace {

using at::Tensor;
using Stack = torch::jit::Stack;
const c10::Device gpu(c10::kCUDA, 0);
const c10::DispatchKeySet on_gpu(c10::DispatchKey::CUDA);

struct Allocator : c10::Allocator {
    at::ScalarType dtype;
    explicit Allocator(at::ScalarType dtype = at::kByte) : dtype(dtype) {}

    c10::DataPtr allocate(size_t bytes) override {
        const int64_t itemsize = c10::elementSize(dtype);
        const int sign = !c10::isIntegralType(dtype, false) ? 0 : c10::isSignedType(dtype) ? 1 : 2;
        void* buffer = wb_allocate(bytes / itemsize, itemsize, sign, nullptr, 0);
        return {buffer, buffer, raw_deleter(), gpu};
    }
    c10::DeleterFnPtr raw_deleter() const override { return [](void*) {}; }
    void copy_data(void* to, const void* from, size_t bytes) const override { wb_transfer(to, from, bytes); }
};

template <class T> using Maybe = std::optional<T>;

Tensor empty(at::IntArrayRef shape, Maybe<at::ScalarType> given, Maybe<at::Layout>, Maybe<at::Device>, Maybe<bool>, Maybe<at::MemoryFormat> format) {
    wb_size_in_memory(shape.data(), shape.size(), 8);
    const auto dtype = c10::dtype_or_default(given);
    return at::detail::empty_generic(shape, new Allocator(dtype), on_gpu, dtype, format);
}

Tensor empty_strided(at::IntArrayRef shape, at::IntArrayRef strides, Maybe<at::ScalarType> given, Maybe<at::Layout>, Maybe<at::Device>, Maybe<bool>) {
    const auto dtype = c10::dtype_or_default(given);
    return at::detail::empty_strided_generic(shape, strides, new Allocator(dtype), on_gpu, dtype);
}

const Tensor& resize(const Tensor& self, at::IntArrayRef shape, Maybe<at::MemoryFormat>) {
    const Tensor resized = empty(shape, self.scalar_type(), {}, {}, {}, {});
    if (resized.numel() > self.numel()) self.unsafeGetTensorImpl()->set_storage_keep_dtype(resized.storage());
    self.unsafeGetTensorImpl()->set_sizes_contiguous(shape);
    return self;
}

Tensor one_on_cpu(const Tensor& like) { return at::empty({}, like.options().device(c10::kCPU)); }

Tensor first_element(const Tensor& self) {
    const Tensor element = one_on_cpu(self);
    wb_transfer(element.data_ptr(), self.data_ptr(), self.element_size());
    return element;
}

// Integers may become addresses, so more of them are worth computing.
bool is_small(const Tensor& tensor) {
    return tensor.storage().nbytes() / tensor.element_size() <= (tensor.is_floating_point() ? 1 << 16 : 1 << 21);
}

// The same view of a copy of the whole storage.
Tensor on_cpu(const Tensor& self) {
    const Tensor whole = at::empty({int64_t(self.storage().nbytes() / self.element_size())}, self.options().device(c10::kCPU));
    wb_transfer(whole.data_ptr(), self.storage().data(), whole.nbytes());
    return whole.as_strided(self.sizes(), self.strides(), self.storage_offset());
}

void leave_out(const char* operation, const Tensor& result, int64_t cause = 0) {
    wb_set_unknown(result.data_ptr(), cause ? cause : wb_left_out(operation));
}

void assign(const Tensor& self, const Tensor& values) {
    const bool is_whole = self.is_non_overlapping_and_dense() && self.nbytes() == self.storage().nbytes();
    if (!is_whole && wb_unknown(self.data_ptr())) return;
    const Tensor copy = (is_whole ? at::empty_strided(self.sizes(), self.strides(), self.options().device(c10::kCPU)) : on_cpu(self)).copy_(values);
    wb_transfer(self.storage().mutable_data(), copy.storage().data(), copy.storage().nbytes());
}

Tensor& fill_from(Tensor& self, const Tensor& value) {
    if (value.is_cuda() && wb_unknown(value.data_ptr())) return leave_out("", self, wb_unknown(value.data_ptr())), self;
    const Tensor element = one_on_cpu(self).copy_(value.is_cuda() ? first_element(value) : value);
    if (self.is_non_overlapping_and_dense()) wb_set_elements(self.data_ptr(), self.numel(), self.element_size(), element.data_ptr(), 0);
    else if (is_small(self)) assign(self, element);
    else leave_out("aten::fill_", self);
    return self;
}

Tensor& fill(Tensor& self, const at::Scalar& value) { return fill_from(self, one_on_cpu(self).fill_(value)); }
Tensor& zero(Tensor& self) { return fill(self, 0); }
at::Scalar item(const Tensor& self) { return first_element(self).item(); }

// 0 for one value throughout, 1 for integers on a straight line through a tensor of this shape, else 2.
int degree(const Tensor& tensor, at::IntArrayRef shape) {
    if (tensor.numel() == 1) return 0;
    const int found = tensor.is_cuda() ? wb_degree(tensor.data_ptr()) : 2;
    return found == 1 && (tensor.sizes() != shape || !(tensor.is_contiguous() || tensor.dim() == 1)) ? 2 : found;
}

// Where the result is sure to be a constant or a line, the CPU's own kernel gives it at these places.
std::vector<int64_t> places_in(int64_t count) { return {0, 1 % count, 2 % count, count / 3, count / 2, count - 1}; }

Tensor sample(const Tensor& tensor, at::IntArrayRef shape) {
    if (!tensor.dim()) return tensor.is_cuda() ? first_element(tensor) : tensor;
    const Tensor wide = tensor.expand(shape);
    const auto places = places_in(wide.numel());
    const Tensor values = at::empty({int64_t(places.size())}, tensor.options().device(c10::kCPU));
    const int64_t size = tensor.element_size();
    for (size_t i = 0; i < places.size(); ++i) {
        int64_t offset = 0, rest = places[i];
        for (int d = shape.size() - 1; d >= 0; rest /= shape[d--]) offset += rest % shape[d] * wide.stride(d);
        wb_transfer((char*)values.data_ptr() + i * size, (char*)tensor.data_ptr() + offset * size, size);
    }
    return values;
}

// Works if the samples are all equal, or integers on a straight line through `places`.
bool fill_from_samples(Tensor out, const Tensor& samples, const std::vector<int64_t>& places) {
    const Tensor values = samples.to(out.scalar_type()).reshape({-1}).contiguous();
    if (values.eq(values.select(0, 0)).all().item<bool>()) return fill_from(out, values.select(0, 0)), true;
    if (!out.is_contiguous()) return false;
    if (!c10::isIntegralType(out.scalar_type(), false)) return false;
    const Tensor wide = values.to(at::kLong);
    const int64_t* at = static_cast<const int64_t*>(wide.data_ptr());
    const int64_t step = at[1] - at[0], spare_bits = 64 - 8 * out.element_size();
    for (size_t i = 0; i < places.size(); ++i)  // the line wraps where the dtype ends
        if ((uint64_t(at[i]) - at[0] - uint64_t(step) * places[i]) << spare_bits) return false;
    return wb_set_line(out.data_ptr(), out.numel(), at[0], step);
}

Tensor& copy(Tensor& self, const Tensor& source, bool) {
    if (!self.numel()) return self;
    const Tensor from = source.is_cuda() ? source : source.to(self.scalar_type()).contiguous();
    if (from.dtype() == self.dtype() && from.numel() == self.numel() && from.is_contiguous() && self.is_contiguous()) {
        wb_transfer(self.data_ptr(), from.data_ptr(), self.nbytes());
        return self;
    }
    if (!self.is_cuda()) return self.copy_(at::empty(self.sizes(), self.options().device(gpu)).copy_(from).cpu());
    if (const int64_t cause = wb_unknown(from.data_ptr())) return leave_out("", self, cause), self;
    const int most_degree = c10::isIntegralType(self.scalar_type(), false) ? 1 : 0;
    if (degree(from, self.sizes()) <= most_degree && fill_from_samples(self, sample(from, self.sizes()), places_in(self.numel()))) return self;
    if (is_small(self) && is_small(from)) assign(self, from.is_cuda() ? on_cpu(from) : from);
    else leave_out("aten::copy_", self);
    return self;
}

Tensor& count_up(Tensor& self) {
    const int fill = self.scalar_type() == at::kBFloat16 ? 3 : self.is_floating_point() ? 2 : 1;
    wb_set_elements(self.data_ptr(), self.numel(), self.element_size(), nullptr, fill);
    return self;
}

Tensor& arange(const at::Scalar& start, const at::Scalar& end, const at::Scalar& step, Tensor& out) {
    resize(out, {int64_t(std::ceil((end.toDouble() - start.toDouble()) / step.toDouble()))}, {});
    if (start.equal(0) && step.equal(1)) return count_up(out);
    if (out.is_floating_point() || !wb_set_line(out.data_ptr(), out.numel(), start.toLong(), step.toLong())) leave_out("aten::arange", out);
    return out;
}

// Puts `change(tensor)`, which is on `device`, in place of each tensor in `value`.
template <class Change> void replace_tensors(c10::IValue& value, c10::Device device, const Change& change) {
    if (value.isDevice()) value = device;
    if (value.isTensor() && value.toTensor().defined()) {
        value = change(Tensor(value.toTensor()));
    } else if (value.isList()) {
        auto list = value.toList().copy();
        for (size_t i = 0; i < list.size(); ++i) {
            c10::IValue entry = list.get(i);
            replace_tensors(entry, device, change);
            list.set(i, entry);
        }
        value = list;
    }
}

void move_shapes(c10::IValue& value, c10::Device device) {
    replace_tensors(value, device, [&](const Tensor& old) { return at::empty_strided(old.sizes(), old.strides(), old.options().device(device)); });
}

std::vector<Tensor> on_device_among(Stack values) {
    std::vector<Tensor> found;
    for (c10::IValue& value : values)
        replace_tensors(value, gpu, [&](const Tensor& tensor) { return tensor.is_cuda() ? found.push_back(tensor) : void(), tensor; });
    return found;
}

// Launchers test their inputs with these. A constant or a line has its extremes at its ends.
Tensor reduced(const std::string& name, const Tensor& self) {
    const int its_degree = degree(self, self.sizes());
    if (its_degree > 1) return {};
    const Tensor values = sample(self, self.sizes()).reshape({-1});
    if (name == "aten::max" || name == "aten::amax") return values.max();
    if (name == "aten::min" || name == "aten::amin") return values.min();
    if (name == "aten::any") return values.any();
    if (name == "aten::all" && !its_degree) return values.all();
    if (name != "aten::sum") return {};
    if (self.is_floating_point()) return values.select(0, 0).to(at::kDouble).mul(self.numel());
    const Tensor wide = values.to(at::kLong);
    return wide.select(0, 0).add(wide.select(0, -1)).mul(self.numel()).div(2, "floor");
}

// At any size, for the operations that take constants and lines to a constant or a line.
bool follow_formula(const c10::OperatorHandle& operation, Stack arguments, Tensor out) {
    static const std::set<std::string> linear = {"add", "sub", "rsub", "neg", "mul", "clone"}, monotonic = {"lt", "le", "gt", "ge"};
    const std::string name = operation.schema().name();
    if (out.numel() == 1 && arguments[0].isTensor() && arguments[0].toTensor().numel())
        if (const Tensor value = reduced(name, arguments[0].toTensor()); value.defined()) return fill_from(out, value), true;
    const bool is_running_sum = name == "aten::cumsum" && out.dim() == 1;
    if (!out.numel() || !(operation.hasTag(at::Tag::pointwise) || is_running_sum)) return false;
    const std::string stem = name.substr(6, name.find_last_not_of('_') - 5);
    int lines = 0;
    for (c10::IValue& argument : arguments) {
        if (!argument.isTensor() || !argument.toTensor().defined()) continue;
        const int its_degree = degree(argument.toTensor(), out.sizes());
        lines += its_degree;
        if (its_degree > 1 || (lines && !linear.count(stem) && !monotonic.count(stem)) || (lines > 1 && stem == "mul")) return false;
        argument = sample(argument.toTensor(), out.sizes());
    }
    operation.callBoxed(&arguments);
    auto places = places_in(out.numel());
    if (is_running_sum) std::iota(places.begin(), places.end(), 0);
    return (!is_running_sum || out.numel() > 1) && fill_from_samples(out, arguments[0].toTensor(), places);
}

// The CPU's results, or none if a tensor is too large for that.
Stack computed(const c10::OperatorHandle& operation, Stack arguments) {
    for (const Tensor& tensor : on_device_among(arguments))
        if (!is_small(tensor)) return {};
    for (c10::IValue& argument : arguments) replace_tensors(argument, c10::kCPU, [](const Tensor& t) { return t.is_cuda() ? on_cpu(t) : t; });
    operation.callBoxed(&arguments);
    return arguments;
}

bool follow(const c10::OperatorHandle& operation, const Stack& arguments, const Stack& results) try {
    const std::vector<Tensor> outs = on_device_among(results);
    if (outs.size() != results.size() || outs.empty() || operation.hasTag(at::Tag::nondeterministic_seeded)) return false;
    if (outs.size() == 1 && follow_formula(operation, arguments, outs[0])) return true;
    const Stack values = std::all_of(outs.begin(), outs.end(), is_small) ? computed(operation, arguments) : Stack();
    for (size_t i = 0; i < values.size(); ++i) assign(outs[i], values[i].toTensor());
    return !values.empty();
} catch (const c10::Error&) {  // such as a division by a tensor that holds zeros
    return false;
}

// Leaves results of the right shapes on the stack, if those follow from the arguments' shapes.
bool make_results(const c10::OperatorHandle& operation, Stack* stack) {
    const auto& schema = operation.schema();
    const auto* alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
    const size_t first = stack->size() - schema.arguments().size();
    if (alias || schema.returns().empty()) {  // it returns the tensors that it was to write into
        Stack written;
        for (size_t i = 0; alias && i < schema.arguments().size(); ++i)
            if (schema.arguments()[i].alias_info()) written.push_back((*stack)[first + i]);
        stack->resize(first);
        stack->insert(stack->end(), written.begin(), written.end());
        return true;
    }
    if ((schema.name() == "aten::max" || schema.name() == "aten::min") && schema.arguments().size() == 1)
        return stack->back() = at::empty({}, stack->back().toTensor().options()), true;
    if (operation.hasTag(at::Tag::dynamic_output_shape) && schema.name() != "aten::index") return false;
    for (size_t i = first; i < stack->size(); ++i) move_shapes((*stack)[i], c10::kMeta);
    try {
        operation.callBoxed(stack);
    } catch (const c10::NotImplementedError&) {
        return false;
    }
    for (size_t i = first; i < stack->size(); ++i) move_shapes((*stack)[i], gpu);
    return true;
}

void any_other_operation(const c10::OperatorHandle& operation, Stack* stack) {
    const auto& schema = operation.schema();
    const auto* alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
    if (alias && !alias->isWrite())  // a view touches no element, so the CPU's kernel serves
        return operation.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    const size_t first = stack->size() - schema.arguments().size();
    const Stack arguments(stack->begin() + first, stack->end());
    int64_t cause = 0;
    for (const Tensor& input : on_device_among(arguments))
        if (!cause || !input.is_floating_point()) cause = wb_unknown(input.data_ptr()) ?: cause;
    if (!make_results(operation, stack)) {  // as for nonzero. The launcher then reads the data back.
        Stack values = operation.hasTag(at::Tag::nondeterministic_seeded) ? Stack() : computed(operation, arguments);
        if (values.empty()) wb_give_up(("The launcher calls " + schema.name() + ", whose result has no known shape without a GPU.").c_str());
        stack->resize(first);
        for (c10::IValue& value : values) {
            replace_tensors(value, gpu, [](const Tensor& t) { return empty(t.sizes(), t.scalar_type(), {}, {}, {}, {}).copy_(t); });
            stack->push_back(value);
        }
        return;
    }
    const Stack results(stack->begin() + first, stack->end());
    if (!cause && follow(operation, arguments, results)) return;
    for (const Tensor& result : on_device_among(results)) leave_out(schema.name().c_str(), result, cause);
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
    c10::SetStackTraceFetcher([] { return std::string(); });
    c10::SetAllocator(c10::kCUDA, new Allocator);
    c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new c10::impl::FakeGuardImpl<c10::kCUDA>);
    library.impl("empty.memory_format", [](c10::SymIntArrayRef shape, Maybe<at::ScalarType> dtype, Maybe<at::Layout>, Maybe<at::Device>, Maybe<bool>, Maybe<at::MemoryFormat> format) {
        return empty(C10_AS_INTARRAYREF_SLOW(shape), dtype, {}, {}, {}, format);
    });
    library.impl("empty_strided", empty_strided);
    library.impl("resize_", resize);
    library.impl("fill_.Scalar", fill);
    library.impl("fill_.Tensor", fill_from);
    library.impl("zero_", zero);
    library.impl("copy_", copy);
    library.impl("arange.start_out", arange);
    for (const char* name : {"max", "min"}) library.impl(name, torch::CppFunction::makeFromBoxedFunction<any_other_operation>());
    library.impl("_local_scalar_dense", item);
}

TORCH_LIBRARY_IMPL(_, CUDA, library) { library.fallback(torch::CppFunction::makeFromBoxedFunction<any_other_operation>()); }

}  // namespace

Tensor& wb::tensor(at::IntArrayRef shape, at::ScalarType dtype, const at::Scalar& value) {
    return fill(*new Tensor(empty(shape, dtype, {}, {}, {}, {})), value);
}

Tensor& wb::tensor(at::IntArrayRef shape, at::ScalarType dtype, Arange) { return count_up(tensor(shape, dtype)); }

namespace c10::cuda {

DeviceIndex device_count() noexcept { return 1; }
DeviceIndex current_device() { return 0; }
void set_device(DeviceIndex, bool) {}
void device_synchronize() {}
cudaError_t GetDevice(DeviceIndex* device) { return *device = 0, cudaSuccess; }
cudaError_t SetDevice(DeviceIndex, bool) { return cudaSuccess; }
cudaError_t MaybeSetDevice(DeviceIndex) { return cudaSuccess; }
DeviceIndex ExchangeDevice(DeviceIndex) { return 0; }
DeviceIndex MaybeExchangeDevice(DeviceIndex) { return 0; }
void SetTargetDevice() {}
CUDAStream getCurrentCUDAStream(DeviceIndex) { return CUDAStream(Stream(Stream::DEFAULT, gpu)); }
CUDAStream getDefaultCUDAStream(DeviceIndex) { return getCurrentCUDAStream(); }
CUDAStream getStreamFromPool(bool, DeviceIndex) { return getCurrentCUDAStream(); }
CUDAStream getStreamFromExternal(cudaStream_t, DeviceIndex) { return getCurrentCUDAStream(); }
void setCurrentCUDAStream(CUDAStream) {}
cudaStream_t CUDAStream::stream() const { return nullptr; }

void c10_cuda_check_implementation(int32_t error, const char*, const char*, uint32_t, bool) {
    TORCH_CHECK(error == cudaSuccess, "CUDA error ", error);
}

namespace CUDACachingAllocator {
c10::Allocator* allocator = new ::Allocator;  // of the real one's methods, launchers use those of its base
}

}  // namespace c10::cuda

namespace at::cuda {

cudaDeviceProp* getCurrentDeviceProperties() {
    static cudaDeviceProp card;
    cudaGetDeviceProperties(&card, 0);
    return &card;
}

cudaDeviceProp* getDeviceProperties(c10::DeviceIndex) { return getCurrentDeviceProperties(); }
int warp_size() { return 32; }
c10::Allocator* getCUDADeviceAllocator() { return c10::GetAllocator(c10::kCUDA); }
void* getCurrentCUDABlasHandle(bool) { return nullptr; }

}  // namespace at::cuda
