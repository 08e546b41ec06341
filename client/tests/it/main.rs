mod agents;
mod config;
