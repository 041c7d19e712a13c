//! The pairing with the greatest total gain, by the Hungarian method.

/// Pairs rows with columns, each at most once. A pair whose gain is not positive is never made.
pub fn best_pairs(rows: usize, columns: usize, gain: impl Fn(usize, usize) -> f32) -> Vec<(usize, usize)> {
    let mut options = Vec::new();
    let mut row_options = vec![0; rows];
    let mut column_options = vec![0; columns];
    for (row, count) in row_options.iter_mut().enumerate() {
        for (column, gain) in (0..columns).map(|column| (column, gain(row, column))).filter(|(_, gain)| *gain > 0.0) {
            options.push((row, column, gain));
            *count += 1;
            column_options[column] += 1;
        }
    }
    // Most pairs have no rival, and need no search.
    let unrivalled =
        options.extract_if(.., |&mut (row, column, _)| row_options[row] == 1 && column_options[column] == 1);
    let mut pairs: Vec<_> = unrivalled.map(|(row, column, _)| (row, column)).collect();

    let distinct = |mut indices: Vec<usize>| {
        indices.sort_unstable();
        indices.dedup();
        indices
    };
    let rows = distinct(options.iter().map(|&(row, ..)| row).collect());
    let columns = distinct(options.iter().map(|&(_, column, _)| column).collect());
    let place = |indices: &[usize], index| indices.partition_point(|&other| other < index);
    let mut gains = vec![0.0; rows.len() * columns.len()];
    for (row, column, gain) in options {
        gains[place(&rows, row) * columns.len() + place(&columns, column)] = gain;
    }
    let contested = search(rows.len(), columns.len(), |row, column| gains[row * columns.len() + column]);
    pairs.extend(contested.into_iter().map(|(row, column)| (rows[row], columns[column])));
    pairs
}

fn search(rows: usize, columns: usize, gain: impl Fn(usize, usize) -> f32) -> Vec<(usize, usize)> {
    // Each row also has a column of its own, with no gain, which means staying unpaired.
    let width = columns + rows;
    let cost = |row, column| if column < columns { -f64::from(gain(row, column)) } else { 0.0 };
    let mut row_price = vec![0.0; rows];
    let mut column_price = vec![0.0; width];
    let mut owner: Vec<Option<usize>> = vec![None; width];

    for new_row in 0..rows {
        // Dijkstra's search for the cheapest chain of displacements that ends at a free column.
        let mut distance = vec![f64::INFINITY; width];
        let mut came_from: Vec<Option<usize>> = vec![None; width];
        let mut settled = vec![false; width];
        let mut row = new_row;
        let mut via = None;
        let mut reach = 0.0;
        let free = loop {
            let mut nearest: Option<usize> = None;
            for column in (0..width).filter(|&column| !settled[column]) {
                let through = reach + cost(row, column) - row_price[row] - column_price[column];
                if through < distance[column] {
                    distance[column] = through;
                    came_from[column] = via;
                }
                // Among equals a free column ends the search at once.
                let rank = |column: usize| (distance[column], owner[column].is_some());
                if nearest.is_none_or(|nearest| rank(column) < rank(nearest)) {
                    nearest = Some(column);
                }
            }
            let column = nearest.expect("there are more columns than paired rows");
            reach = distance[column];
            let Some(displaced) = owner[column] else { break column };
            settled[column] = true;
            row = displaced;
            via = Some(column);
        };

        row_price[new_row] += reach;
        for column in (0..width).filter(|&column| settled[column]) {
            column_price[column] -= reach - distance[column];
            if let Some(row) = owner[column] {
                row_price[row] += reach - distance[column];
            }
        }
        let mut column = free;
        while let Some(previous) = came_from[column] {
            owner[column] = owner[previous];
            column = previous;
        }
        owner[column] = Some(new_row);
    }
    let pairs = owner.into_iter().take(columns).enumerate().filter_map(|(column, row)| Some((row?, column)));
    pairs.filter(|&(row, column)| gain(row, column) > 0.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best_by_trying_all(gains: &[Vec<f32>], taken: u32) -> f32 {
        let Some((row, rest)) = gains.split_first() else { return 0.0 };
        let free = (0..row.len()).filter(|column| taken & 1 << column == 0);
        let paired = free.map(|column| row[column] + best_by_trying_all(rest, taken | 1 << column));
        paired.fold(best_by_trying_all(rest, taken), f32::max)
    }

    #[test]
    fn finds_the_best_pairing_of_random_tables() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let rows = random.usize(0..6);
            let columns = random.usize(0..6);
            let gains: Vec<Vec<f32>> =
                (0..rows).map(|_| (0..columns).map(|_| f32::from(random.i8(-4..8))).collect()).collect();
            let pairs = best_pairs(rows, columns, |row, column| gains[row][column]);
            let total: f32 = pairs.iter().map(|&(row, column)| gains[row][column]).sum();
            assert_eq!(total, best_by_trying_all(&gains, 0), "{gains:?}");
            assert!((0..rows).all(|row| pairs.iter().filter(|pair| pair.0 == row).count() <= 1));
        }
    }
}
