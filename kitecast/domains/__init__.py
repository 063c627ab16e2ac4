"""The science of each application, as plain functions: evapotranspiration, irrigation, runoff and grassland."""
