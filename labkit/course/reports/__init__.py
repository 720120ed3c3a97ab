"""What people read: feedback, the class page, exports, appeals and similarity."""
