#include "tests/support/random_tree.h"

#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec {
namespace {

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

class TreeMaker {
 public:
  TreeMaker(const Path& root, uint64_t seed) : random_(seed) { AddDirectory(root); }

  void Fill(const RandomTreeOptions& options) {
    const Path many = directories_.front() / "many";
    AddDirectory(many);
    for (int i = 0; i < 150; ++i) {
      WriteFile(many / (std::to_string(i) + std::string(Below(200), 'n')), "");
    }
    // The kinds take turns, so that even a small tree has each.
    for (size_t i = 0; i < options.entries; ++i) {
      const Path path = NewPath();
      const size_t kind = i % 12;
      if (kind == 0 || kind == 6) {
        AddDirectory(path);
      } else if (kind == 3) {
        const Path& target = others_[Below(others_.size())];
        const bool special = is_other(std::filesystem::symlink_status(target));
        std::filesystem::create_hard_link(special && !options.sockets ? others_[0] : target, path);
      } else {
        AddOther(path, kind, options.sockets);
      }
    }
    // Last, since making an entry changes its directory's time and inherits its default ACL.
    for (const Path& path : others_) SetAttributes(path);
    for (const Path& path : directories_) SetAttributes(path);
  }

 private:
  // The standard distributions differ between libraries.
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  Path NewPath() {
    const Path& parent = directories_[Below(directories_.size())];
    std::string name = OneOf<const char*>({"f", "lib", "!a", "-rf ", "#", "..", "caf\xC3\xA9",
                                           "e\xCC\x81", "\xFF\xFE", "a\nb", "*", "a\\b,c:d="});
    name += std::to_string(++names_);
    // Whole paths must stay below PATH_MAX.
    if (Below(15) == 0 && parent.native().size() < 1000) name.resize(NAME_MAX, 'x');
    return parent / name;
  }

  void AddDirectory(const Path& path) {
    MakeDirectories(path);
    directories_.push_back(path);
  }

  void AddOther(const Path& path, size_t kind, bool sockets) {
    others_.push_back(path);
    if (kind == 2) {
      // Around the sizes at which a target no longer fits beside its inode.
      const auto size = OneOf<uint64_t>({1, 20, 200, 4000 + Below(95), 4095});
      std::filesystem::create_symlink(std::string(size, 't'), path);
      if (Below(2) == 0) std::filesystem::create_hard_link(path, NewPath());
    } else if (kind == 4) {
      const mode_t types[] = {S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK};
      const mode_t type = types[specials_++ % (sockets ? 4 : 3)];
      // These majors are set aside for experiments, so the nodes lead to no driver.
      const auto major = static_cast<unsigned>(60 + Below(4));
      const auto minor = static_cast<unsigned>(Below(1 << 20));
      Check(mknod(path.c_str(), type | 0600, makedev(major, minor)), "mknod {}", path.native());
    } else if (kind == 5) {
      WriteSparseFile(path);
    } else {
      const auto size = OneOf<uint64_t>({0, 1, Below(300), Below(9000), 4095, 4096, 4097, 64 * kKiB,
                                         Below(100 * kKiB), Below(600 * kKiB)});
      const uint64_t seed = Below(50);  // Few, so that some content repeats.
      WriteFile(path, Below(2) == 0 ? RandomBytes(seed, size) : RandomText(seed, size));
    }
  }

  void WriteSparseFile(const Path& path) {
    const Fd file = Open(path, O_WRONLY | O_CREAT);
    for (uint64_t pieces = Below(4); pieces > 0; --pieces) {
      const auto gap = OneOf<uint64_t>({0, 64 * kKiB, Below(400 * kKiB)});
      lseek(file.get(), static_cast<off_t>(gap), SEEK_CUR);
      const uint64_t size = Below(80 * kKiB);
      WriteAll(file.get(), RandomBytes(random_(), size), path.native());
    }
    const off_t end = lseek(file.get(), static_cast<off_t>(Below(200 * kKiB)), SEEK_CUR);
    Check(ftruncate(file.get(), end), "truncate {}", path.native());
  }

  std::string RandomAcl() {
    std::string acl = BytesOf<uint32_t>(POSIX_ACL_XATTR_VERSION);
    for (const int tag : {ACL_USER_OBJ, ACL_USER, ACL_GROUP_OBJ, ACL_GROUP, ACL_MASK, ACL_OTHER}) {
      const bool named = tag == ACL_USER || tag == ACL_GROUP;
      acl += BytesOf(posix_acl_xattr_entry{
          static_cast<uint16_t>(tag), static_cast<uint16_t>(Below(8)),
          static_cast<uint32_t>(named ? 70000 + Below(100) : ACL_UNDEFINED_ID)});
    }
    return acl;
  }

  void SetAttributes(const Path& path) {
    const char* name = path.c_str();
    const auto owner = [&] { return OneOf<uint32_t>({0, 0, 1000, 100000, 3000000000}); };
    const auto set_rarely = [&](const char* key, const std::string& value) {
      if (Below(6) != 0) return;
      Check(lsetxattr(name, key, value.data(), value.size(), 0), "set {} on {}", key, name);
    };
    const uid_t user = owner();
    Check(lchown(name, user, owner()), "chown {}", name);
    const std::filesystem::file_status status = std::filesystem::symlink_status(path);
    if (!is_symlink(status)) Check(chmod(name, static_cast<mode_t>(Below(010000))), "chmod");
    set_rarely("trusted.note", RandomBytes(names_, Below(40)));
    if (is_regular_file(status) || is_directory(status)) {
      set_rarely("user.empty", "");
      set_rarely("user.large", RandomBytes(names_, Below(3000)));  // ext4 holds one block.
      set_rarely("system.posix_acl_access", RandomAcl());
    }
    if (is_directory(status)) set_rarely("system.posix_acl_default", RandomAcl());
    if (is_regular_file(status)) {
      set_rarely("security.capability",
                 BytesOf(vfs_cap_data{VFS_CAP_REVISION_2, {{1U << CAP_NET_RAW, 0}}}));
    }
    const timespec time = {OneOf<time_t>({0, 1, 1700000000, 5000000000}),
                           static_cast<long>(Below(1000000000))};
    const timespec times[] = {time, time};
    Check(utimensat(AT_FDCWD, name, times, AT_SYMLINK_NOFOLLOW), "set the time of {}", name);
  }

  std::mt19937_64 random_;
  std::vector<Path> directories_;
  std::vector<Path> others_;
  uint64_t names_ = 0;
  uint64_t specials_ = 0;
};

std::string MaskedBytes(uint64_t seed, size_t size, uint64_t clear, uint64_t set) {
  std::mt19937_64 random(seed);
  std::string bytes(RoundUp(size, sizeof seed), '\0');
  for (char *at = bytes.data(), *end = at + bytes.size(); at < end; at += sizeof seed) {
    const uint64_t word = (random() & ~clear) | set;
    std::memcpy(at, &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

std::string RandomBytes(uint64_t seed, size_t size) { return MaskedBytes(seed, size, 0, 0); }

std::string RandomText(uint64_t seed, size_t size) {
  return MaskedBytes(seed, size, 0xF0F0F0F0F0F0F0F0, 0x6060606060606060);
}

void MakeRandomTree(const Path& root, uint64_t seed, const RandomTreeOptions& options) {
  TreeMaker(root, seed).Fill(options);
}

}  // namespace dsec
