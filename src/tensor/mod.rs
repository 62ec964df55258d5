//! N-dimensional arrays with the types of NumPy.
