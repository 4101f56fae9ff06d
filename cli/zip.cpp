#include "zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <memory>

#include "base/error.h"

namespace lissom::cli {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

// What minizip takes for a file.
struct MemoryFile {
  std::string bytes;
  size_t position = 0;

  static MemoryFile& of(void* stream) { return *static_cast<MemoryFile*>(stream); }

  static uLong read(void* /*opaque*/, void* stream, void* to, uLong size) {
    MemoryFile& file = of(stream);
    const size_t count = file.bytes.copy(static_cast<char*>(to), size, file.position);
    file.position += count;
    return count;
  }

  static uLong write(void* /*opaque*/, void* stream, const void* from, uLong size) {
    MemoryFile& file = of(stream);
    file.bytes.replace(file.position, size, static_cast<const char*>(from), size);
    file.position += size;
    return size;
  }

  static long seek(void* /*opaque*/, void* stream, ZPOS64_T offset, int origin) {
    MemoryFile& file = of(stream);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += file.position;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += file.bytes.size();
    if (offset > file.bytes.size()) return -1;
    file.position = offset;
    return 0;
  }

  zlib_filefunc64_def functions() {
    return {
        .zopen64_file = [](void* opaque, const void*, int) { return opaque; },
        .zread_file = read,
        .zwrite_file = write,
        .ztell64_file = [](void*, void* stream) -> ZPOS64_T { return of(stream).position; },
        .zseek64_file = seek,
        .zclose_file = [](void*, void*) { return 0; },
        .zerror_file = [](void*, void*) { return 0; },
        .opaque = this,
    };
  }
};

void require_intact(bool intact) {
  if (!intact) fail("the zip archive is truncated or damaged");
}

std::string current_name(unzFile reader) {
  unz_file_info64 info;
  std::string name(UINT16_MAX, '\0');
  require_intact(unzGetCurrentFileInfo64(reader, &info, name.data(), name.size(), nullptr, 0,
                                         nullptr, 0) == UNZ_OK);
  return name.substr(0, info.size_filename);
}

std::string current_contents(unzFile reader) {
  require_intact(unzOpenCurrentFile(reader) == UNZ_OK);
  std::string contents;
  std::string chunk(kChunkBytes, '\0');
  while (const int count = unzReadCurrentFile(reader, chunk.data(), kChunkBytes)) {
    require_intact(count > 0);
    contents.append(chunk, 0, count);
  }
  require_intact(unzCloseCurrentFile(reader) == UNZ_OK);  // This is what checks the CRC.
  return contents;
}

void add_file(zipFile writer, const std::string& name, std::string_view contents) {
  constexpr uLong kUtf8Name = 1 << 11;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  int status = zipOpenNewFileInZip4_64(writer, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                       /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0, kUtf8Name,
                                       /*zip64=*/contents.size() >= UINT32_MAX ? 1 : 0);
  for (size_t start = 0; start < contents.size() && status == ZIP_OK; start += kChunkBytes) {
    const std::string_view chunk = contents.substr(start, kChunkBytes);
    status = zipWriteInFileInZip(writer, chunk.data(), chunk.size());
  }
  if (status != ZIP_OK || zipCloseFileInZip(writer) != ZIP_OK) {
    fail("cannot put \"{}\" in a zip archive", name);
  }
}

}  // namespace

Archive unzip(std::string_view bytes) {
  Archive archive;
  if (bytes.starts_with("PK\5\6")) return archive;  // It has no files, which minizip refuses.
  MemoryFile file{std::string(bytes)};
  zlib_filefunc64_def functions = file.functions();
  const std::unique_ptr<void, int (*)(void*)> reader(unzOpen2_64("", &functions), unzClose);
  require_intact(reader != nullptr);
  for (int status = unzGoToFirstFile(reader.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(reader.get())) {
    require_intact(status == UNZ_OK);
    archive[current_name(reader.get())] = current_contents(reader.get());
  }
  return archive;
}

std::string zip(const Archive& archive) {
  MemoryFile file;
  zlib_filefunc64_def functions = file.functions();
  std::unique_ptr<void, int (*)(void*)> writer(
      zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions),
      [](void* opened) { return zipClose(opened, nullptr); });
  for (const auto& [name, contents] : archive) add_file(writer.get(), name, contents);
  writer.reset();  // This writes the directory.
  return std::move(file.bytes);
}

}  // namespace lissom::cli
