#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/cpu_quota.h"

namespace lissom {
namespace {

class Quota : public testing::Test {
 protected:
  ~Quota() override { std::filesystem::remove_all(root_); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }
  std::optional<double> quota() const { return cpu_quota(root_); }

 private:
  std::filesystem::path root_ = testing::TempDir() + "quota" + std::to_string(getpid());
};

TEST_F(Quota, IsAbsentWithNoControlGroups) { EXPECT_EQ(quota(), std::nullopt); }

TEST_F(Quota, IsTheTightestOfAllTheGroupsAboveInVersion2) {
  write("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/vda rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  write("proc/self/cgroup", "0::/pods/a/b\n");
  write("sys/fs/cgroup/pods/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/pods/a/cpu.max", "200000 50000\n");
  write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), 2.5);
  write("proc/self/cgroup", "0::/\n");  // As a container sees itself.
  write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(quota(), 0.5);
}

TEST_F(Quota, IsFoundWhereAContainerMountsItsOwnGroupInVersion1) {
  write("proc/self/mountinfo",
        "31 30 0:27 /docker/1f /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "33 30 0:28 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup x rw,cpu,cpuacct\n");
  write("proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/1f\n0::/\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(quota(), 3);
  write("proc/self/cgroup", "4:cpu,cpuacct:/docker/1f0\n");
  EXPECT_EQ(quota(), std::nullopt);
}

}  // namespace
}  // namespace lissom
