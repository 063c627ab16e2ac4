"""Carrying capacity and grazing plans, from satellite composites and station weather."""
