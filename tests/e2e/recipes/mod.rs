//! The other examples on real databases.

mod etcd;
mod mongodb;
mod vault;
