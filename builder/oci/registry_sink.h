// Pushes images to one repository of a registry.
#pragma once

#include "builder/oci/image_sink.h"
#include "builder/oci/registry_endpoint.h"

namespace dsec {

std::unique_ptr<ImageSink> MakeRegistrySink(std::shared_ptr<RegistryConnections> connections,
                                            RegistryAddress address);

}  // namespace dsec
