# Apart, so that the benchmark's simulation can drive it.
dsec_library(dsec_placer SOURCES placer.cc LINKS dsec_base)

set(DSEC_PRECOMPILED dsec_server_headers)
dsec_library(dsec_fleet
  SOURCES cloud_stock.cc etcd.cc fleet.cc fleet_wide.cc forward.cc key_book.cc key_registry.cc
          membership.cc moves.cc own_url.cc peer.cc placement.cc quota_arbiter.cc report.cc
          roster.cc whereabouts.cc
  LINKS dsec_layerstore dsec_placer dsec_server)
