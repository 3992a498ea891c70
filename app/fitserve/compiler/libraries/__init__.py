"""The front ends of other libraries than scikit-learn, each named after its package."""
