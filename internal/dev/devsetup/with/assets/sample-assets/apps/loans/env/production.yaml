batch_window: 01:00-04:00
