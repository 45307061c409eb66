//! Both programs, as built, against real etcd and a real API server on loopback addresses.

mod harness;
