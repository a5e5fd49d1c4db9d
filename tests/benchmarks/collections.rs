//! Sorts, hashes and formats, in code whose every reference is `noalias`.
use std::collections::{BTreeMap, HashMap};

fn next(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    *state >> 33
}

fn add_into(sums: &mut [u64], terms: &[u64]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = sum.wrapping_add(*term);
    }
}

#[no_mangle]
pub extern "C" fn work(rounds: u64) -> u64 {
    let (mut state, mut sums) = (1, vec![0; 2000]);
    let (mut hashed, mut ordered) = (HashMap::new(), BTreeMap::new());
    for _ in 0..rounds {
        let mut numbers: Vec<u64> = (0..2000).map(|_| next(&mut state) % 5000).collect();
        numbers.sort_unstable();
        add_into(&mut sums, &numbers);
        for number in numbers {
            *hashed.entry(number).or_insert(0u64) += 1;
            ordered.insert(number % 500, number.to_string());
        }
    }
    sums[7] + hashed.len() as u64 + ordered.len() as u64
}
