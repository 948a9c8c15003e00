"""The statistics, in a folder for each chapter of the manual. A module is imported when a query first needs it."""
