// No exception gets from the plugin to ONNX Runtime, and no failure is lost on the way.
#include <unistd.h>

#include <array>
#include <set>

#include "support.h"

namespace lissom::ort {
namespace {

using Faults = PluginTest;

const std::set<std::string> kWithStatus = {
    "CreateEpFactories",
    "ReleaseEpFactory",
    "OrtEpFactory::GetSupportedDevices",
    "OrtEpFactory::CreateEp",
    "OrtEpFactory::CreateAllocator",
    "OrtEpFactory::CreateDataTransfer",
    "OrtEpFactory::CreateSyncStreamForDevice",
    "OrtEp::GetCapability",
    "OrtEp::Compile",
    "OrtEp::GetKernelRegistry",
    "OrtEp::CreateSyncStreamForDevice",
    "OrtEp::OnRunStart",
    "OrtEp::OnRunEnd",
    "OrtNodeComputeInfo::CreateState",
    "OrtNodeComputeInfo::Compute",
    "OrtKernelCreateFunc",
    "OrtKernelImpl::Compute",
    "OrtDataTransferImpl::CopyTensors",
    "OrtSyncStreamImpl::CreateNotification",
    "OrtSyncStreamImpl::Flush",
    "OrtSyncStreamImpl::OnSessionRunEnd",
    "OrtSyncNotificationImpl::Activate",
    "OrtSyncNotificationImpl::WaitOnDevice",
    "OrtSyncNotificationImpl::WaitOnHost",
};

const std::set<std::string> kWithoutStatus = {
    "OrtEpFactory::GetName",
    "OrtEpFactory::GetVendor",
    "OrtEpFactory::GetVendorId",
    "OrtEpFactory::GetVersion",
    "OrtEpFactory::IsStreamAware",
    "OrtEpFactory::ReleaseEp",
    "OrtEpFactory::ReleaseAllocator",
    "OrtEp::GetName",
    "OrtEp::ReleaseNodeComputeInfos",
    "OrtNodeComputeInfo::ReleaseState",
    "OrtKernelImpl::Release",
    "OrtAllocator::Alloc",
    "OrtAllocator::AllocOnStream",
    "OrtAllocator::Free",
    "OrtAllocator::Info",
    "OrtDataTransferImpl::CanCopy",
    "OrtDataTransferImpl::Release",
    "OrtSyncStreamImpl::GetHandle",
    "OrtSyncStreamImpl::Release",
    "OrtSyncNotificationImpl::Release",
};

// The GPUs' factory, as ONNX Runtime would get it.
OrtEpFactory* make_factory() {
  std::array<OrtEpFactory*, 2> made{};
  size_t count = 0;
  Ort::ThrowOnError(CreateEpFactories("any", &host(), nullptr, made.data(), made.size(), &count));
  Ort::ThrowOnError(ReleaseEpFactory(made[1]));
  return made[0];
}

// Only ONNX Runtime's automatic choice of providers asks for the vendor's id.
void call_everything() {
  OrtEpFactory* factory = make_factory();
  use_everything(LISSOM_HOOKED_PLUGIN);
  factory->GetVendorId(factory);
  Ort::ThrowOnError(ReleaseEpFactory(factory));
}

std::set<std::string> called;
std::string doomed;

TEST_F(Faults, TheListsNameEveryCallback) {
  set_hook([](const char* name) { called.insert(name); });
  call_everything();
  set_hook(nullptr);
  std::set<std::string> listed = kWithStatus;
  listed.insert(kWithoutStatus.begin(), kWithoutStatus.end());
  EXPECT_EQ(called, listed);
}

// A callback with no status can only log. One with a status must not, so if the message shows, it
// is ONNX Runtime that has passed it on.
[[noreturn]] void throw_in(const std::string& name) {
  doomed = name;
  set_hook([](const char* entered) {
    if (entered == doomed) throw std::runtime_error("injected");
  });
  on_log = [&](const std::string& line) {
    if (line.find("injected") == std::string::npos) return;
    const bool is_ours = line == name + " failed: injected";
    _exit(is_ours == kWithoutStatus.contains(name) ? 0 : 2);
  };
  _exit(failure_of(call_everything).find("injected") != std::string::npos ? 0 : 3);
}

// Each in a process of its own, since what is not released stays.
TEST_F(Faults, AThrowInAnyCallbackIsReported) {
  for (const auto* names : {&kWithStatus, &kWithoutStatus}) {
    for (const std::string& name : *names) {
      EXPECT_EXIT(throw_in(name), testing::ExitedWithCode(0), "") << name;
    }
  }
}

TEST_F(Faults, AnyKindOfExceptionBecomesAStatus) {
  set_hook([](const char* /*name*/) { throw 42; });  // NOLINT(*-exception-baseclass)
  EXPECT_EQ(failure_of(make_factory), "internal error: an unknown exception");
  set_hook([](const char* /*name*/) { throw std::bad_alloc(); });
  EXPECT_EQ(failure_of(make_factory), "out of memory");
  set_hook(nullptr);
}

TEST_F(Faults, AFailedReleaseIsNoSuccess) {
  OrtEpFactory* factory = make_factory();
  const Ort::MemoryInfo memory("any", OrtMemoryInfoDeviceType_GPU, 0x10DE, 0,
                               OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator);
  OrtAllocator* allocator = nullptr;
  Ort::ThrowOnError(factory->CreateAllocator(factory, memory, nullptr, &allocator));
  allocator->Free(allocator, allocator->Alloc(allocator, 100));
  fake_cuda::machine().free_result = 999;
  EXPECT_THAT(failure_of([&] { Ort::ThrowOnError(ReleaseEpFactory(factory)); }),
              HasSubstr("freeing the memory of tensors failed"));
}

}  // namespace
}  // namespace lissom::ort
