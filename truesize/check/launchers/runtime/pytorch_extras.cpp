// PyTorch's launch registry and its default generator, for the launchers that use them.
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDADeviceAssertionHost.h>
#include <wb/launcher.h>

// As in a PyTorch that was built without device-side assertions.
namespace c10::cuda {

using Registry = CUDAKernelLaunchRegistry;
Registry::CUDAKernelLaunchRegistry() {}
Registry& Registry::get_singleton_ref() { return *new Registry; }
uint32_t Registry::insert(const char*, const char*, uint32_t, const char*, int32_t) { return 0; }
DeviceAssertionsData* Registry::get_uvm_assertions_ptr_for_current_device() { return nullptr; }
bool Registry::has_failed() const { return false; }
std::string c10_retrieve_device_side_assertion_info() { return ""; }

}  // namespace c10::cuda

namespace at {

[[noreturn]] static void lacks_state() { wb_give_up("The launcher saves or restores a generator's state, which is not modelled."); }

using Dice = CUDAGeneratorImpl;
Dice::CUDAGeneratorImpl(DeviceIndex)
    : GeneratorImpl(Device(kCUDA, 0), DispatchKeySet(DispatchKey::CUDA)), state_(c10::make_intrusive<CUDAGeneratorState>()) {}
DeviceType Dice::device_type() { return kCUDA; }
void Dice::set_current_seed(uint64_t seed) { state_->seed_ = seed, set_offset(0); }
uint64_t Dice::current_seed() const { return state_->seed_; }
uint64_t Dice::seed() { return current_seed(); }
void Dice::set_offset(uint64_t offset) { state_->philox_offset_per_thread_ = offset; }
uint64_t Dice::get_offset() const { return state_->philox_offset_per_thread_; }
void Dice::set_philox_offset_per_thread(uint64_t offset) { set_offset(offset); }
uint64_t Dice::philox_offset_per_thread() const { return get_offset(); }
void Dice::set_state(const TensorImpl&) { lacks_state(); }
c10::intrusive_ptr<TensorImpl> Dice::get_state() const { lacks_state(); }
void Dice::graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>&) { lacks_state(); }
c10::intrusive_ptr<c10::GeneratorImpl> Dice::graphsafe_get_state() const { lacks_state(); }
Dice* Dice::clone_impl() const { lacks_state(); }

std::pair<uint64_t, uint64_t> Dice::philox_engine_inputs(uint64_t increment) {
    const uint64_t offset = get_offset();
    set_offset(offset + (increment + 3) / 4 * 4);
    return {current_seed(), offset};
}

PhiloxCudaState Dice::philox_cuda_state(uint64_t increment) {
    const auto [seed, offset] = philox_engine_inputs(increment);
    return {seed, offset};
}

Generator cuda::detail::createCUDAGenerator(DeviceIndex) { return make_generator<Dice>(0); }

const Generator& cuda::detail::getDefaultCUDAGenerator(DeviceIndex) {
    static const Generator* const generator = new Generator(createCUDAGenerator());
    return *generator;
}

}  // namespace at
