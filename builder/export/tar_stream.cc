#include "builder/export/tar_stream.h"

namespace dsec {
namespace {

constexpr size_t kBytesInWrite = 256 * kKiB;

}  // namespace

bool TarStream::Add(const std::string& path, Attributes attributes, const StoredLayer& layer,
                    ErofsReader::InodeNumber inode) {
  const ErofsReader& image = layer.image();
  TarHeader header{path, std::move(attributes)};
  if (S_ISSOCK(header.attributes.mode)) {
    options_.warn(fmt::format("{} is a socket, which a tar cannot hold; it is left out", path));
    return false;
  }
  if (!header.attributes.IsDirectory() && image.LinksOf(inode) > 1) {
    if (const auto [first, is_new] = first_names_.try_emplace({&layer, inode}, path); !is_new) {
      header.is_hard_link = true;
      header.target = first->second;
      Add(header);
      return true;
    }
  }
  for (const auto& [name, value] : header.attributes.xattrs) {
    if (name.find('=') == std::string::npos) continue;
    options_.warn(fmt::format("{} has the xattr {}, whose '=' only GNU tar restores", path, name));
  }
  if (header.attributes.IsSymlink()) header.target = image.TargetOf(inode);
  if (header.attributes.IsRegular()) header.size = image.SizeOf(inode);

  const std::vector<FilePiece> pieces = layer.PiecesOf(inode);
  uint64_t holes = header.size;
  for (const FilePiece& piece : pieces) {
    std::vector<ByteRange>& data = header.data;
    if (data.empty() || data.back().offset + data.back().size != piece.offset) {
      data.push_back({piece.offset});
    }
    data.back().size += piece.size;
    holes -= piece.size;
  }
  const bool fills = holes > 0 && holes <= options_.most_filled_bytes;
  if (fills) header.data = {{0, header.size}};
  Add(header);

  uint64_t position = 0;
  for (const FilePiece& piece : pieces) {
    if (fills) AddZeros(piece.offset - std::exchange(position, piece.offset + piece.size));
    reader_.Read(layer, piece, [this](std::string_view bytes) { Write(bytes); });
  }
  if (fills) AddZeros(header.size - position);
  return true;
}

void TarStream::Add(const TarHeader& header) {
  reader_.Then([this, bytes = header.Encode()] {
    PadToBlock();
    Write(bytes);
  });
}

void TarStream::Finish() {
  reader_.Finish();
  PadToBlock();
  pending_.append(2 * kTarBlockSize, '\0');
  options_.write(pending_);
}

void TarStream::AddZeros(uint64_t count) {
  if (count > 0) reader_.Then([this, count] { Write(std::string(count, '\0')); });
}

void TarStream::PadToBlock() { Write(std::string(RoundUp(size_, kTarBlockSize) - size_, '\0')); }

void TarStream::Write(std::string_view bytes) {
  options_.tick();
  size_ += bytes.size();
  pending_ += bytes;
  if (pending_.size() < kBytesInWrite) return;
  options_.write(pending_);
  pending_.clear();
}

}  // namespace dsec
