"""What people read: the closing summary, the HTML report and its plots."""
