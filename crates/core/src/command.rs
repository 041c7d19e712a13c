//! Commands sent to the appliance, and their replies.
