// Gives the properties to libFuzzer. An input is one byte to pick the property, two to seed the
// dice, and then the text. A failed check ends the process, as an uncaught exception.

#include "properties.hpp"

using namespace tokenmill;
using namespace tokenmill::testing;

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  if (size < 3) return 0;
  const Property& property = all_properties[data[0] % std::size(all_properties)];
  Dice dice(load<u16>(data + 1));
  const Text text(reinterpret_cast<const char*>(data + 3), size - 3);
  property.check(dice, text.substr(0, property.longest_text));
  return 0;
}
