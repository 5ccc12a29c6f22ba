#pragma once

#include "launcher/http/connection.h"

namespace dsec::http {

// Passes bytes both ways, and each side's end of them, until both have ended or either breaks.
void Relay(Connection& one, Connection& other);

}  // namespace dsec::http
