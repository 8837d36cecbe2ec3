//! `perilune.h`: what Perilune adds to the 5.1 API.
