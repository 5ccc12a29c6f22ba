#include "launcher/agent/accounts.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Account AccountOf(std::string_view user) {
  return ResolveAccount(user,
                        "# root:x:7:7::/comment:\n"
                        "root:x:0:0::/root:/bin/sh\n"
                        "\n"
                        "broken:x:many:1::/broken:\n"
                        "ann:x:1000:100:Ann:/home/ann:/bin/sh\r\n"
                        "ann:x:1001:101::/second:\n"
                        "short:x:5",
                        "users:x:100:ann\n"
                        "video:x:44:anna,bob\n"
                        "audio:x:29:bob,ann\r\n");
}

TEST(Accounts, NobodyNamedIsRoot) {
  EXPECT_THAT(AccountOf(""), FieldsAre(0, 0, ElementsAre(0), "/root"));
}

TEST(Accounts, NameOrNumberFindsTheFirstEntryAndItsGroups) {
  for (const char* user : {"ann", "1000", "ann:"}) {
    EXPECT_THAT(AccountOf(user), FieldsAre(1000, 100, ElementsAre(29, 100), "/home/ann")) << user;
  }
}

TEST(Accounts, NamedGroupIsTheOnlyOne) {
  EXPECT_THAT(AccountOf("ann:video"), FieldsAre(1000, 44, ElementsAre(44), "/home/ann"));
  EXPECT_THAT(AccountOf(":9"), FieldsAre(0, 9, ElementsAre(9), "/root"));
}

TEST(Accounts, NumbersAndRootNeedNoEntry) {
  EXPECT_THAT(AccountOf("3000000000"), FieldsAre(3000000000, 0, ElementsAre(0), "/"));
  EXPECT_THAT(ResolveAccount("root:root", "", ""), FieldsAre(0, 0, ElementsAre(0), "/"));
  EXPECT_THAT(AccountOf("short"), FieldsAre(5, 0, ElementsAre(0), "/"));
}

TEST(Accounts, UnknownNamesAreRefusedByName) {
  for (const std::string user : {"bob", "broken", "-1", "4294967295", "4294967296", "10x"}) {
    EXPECT_THAT([&] { AccountOf(user); },
                ThrowsMessage<Error>(HasSubstr("no user '" + user + "'")));
  }
  EXPECT_THAT([] { AccountOf("ann:staff"); }, ThrowsMessage<Error>(HasSubstr("no group 'staff'")));
}

}  // namespace
}  // namespace dsec
