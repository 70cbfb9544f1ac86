"""Every public function and command, timed beside a peer or a baseline."""
