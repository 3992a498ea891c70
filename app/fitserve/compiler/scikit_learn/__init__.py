"""The front ends of scikit-learn's classes. `dispatch` reads the tables of every module here."""
