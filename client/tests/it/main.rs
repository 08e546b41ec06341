mod agents;
mod config;
mod hosts;
