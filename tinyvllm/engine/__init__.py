"""What turns a forward pass into a service: requests, memory, scheduling and sampling."""
