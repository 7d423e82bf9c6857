"""What each LMS hands out and takes back."""
