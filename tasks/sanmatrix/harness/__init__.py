"""What the kinds share: it takes programs and controls through build, execute and classify."""
