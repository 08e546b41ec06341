//! The registry, through its real binary. `.ci/services.sh` runs the suite again on PostgreSQL and S3.

mod harness;

mod access;
mod backup;
mod limits;
mod mirror;
mod protocols;
mod publish;
mod replicas;
mod reviews;
mod serving;
mod signin;
